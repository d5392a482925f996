package rabbitapi

import "github.com/sluicemq/sluice/gateway/internal/manage"

// put answers a request that makes or replaces something.
func (c *call) put(fill func(*manage.Editor) (created bool, _ error)) error {
	created := false
	err := c.operator.Edit(c.context(), func(e *manage.Editor) error {
		isNew, err := fill(e)
		created = created || isNew
		return err
	})
	return c.writePut(created, err)
}

// edit answers a request that changes or deletes something.
func (c *call) edit(fill func(*manage.Editor) error) error {
	return c.writeDone(c.operator.Edit(c.context(), fill))
}

// missingIsBad is for a request whose body or path refers to something that has to exist, where RabbitMQ answers 400 and not 404.
func missingIsBad(answer handler) handler {
	return func(c *call) error {
		err := answer(c)
		if manage.CodeOf(err) == manage.NotFound {
			return badRequest("%v", err)
		}
		return err
	}
}

// inVHost is for a request that puts something into the path's {vhost}. RabbitMQ looks for that before it reads the body.
func inVHost(answer handler) handler {
	return namingTheMissing(func(c *call) error {
		if err := c.operator.CheckVHost(c.param("vhost")); err != nil {
			return err
		}
		return answer(c)
	})
}

// listOf returns the handler that answers with the rows that read returns.
func listOf[Row any](read func(*call) ([]Row, error), nameOf func(Row) string) handler {
	return func(c *call) error {
		rows, err := read(c)
		if err != nil {
			return err
		}
		return writeList(c, rows, nameOf)
	}
}

// oneOf returns the handler that answers with the row that has the path's {name}.
func oneOf[Row any](read func(*call) ([]Row, error), nameOf func(Row) string) handler {
	return func(c *call) error {
		rows, err := read(c)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if nameOf(row) == c.param("name") {
				return writeJSON(c, row)
			}
		}
		return errNotFound
	}
}

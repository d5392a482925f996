package rabbitapi

import (
	"slices"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/peer"
)

// A hubList has rows that each belong to one virtual host, and so come from the node that serves that.
type hubList[Row any] struct {
	manage.FanOut[[]Row]
	// local returns this node's, for one virtual host or with "" for all.
	local func(o *manage.Operator, vhost string) ([]Row, error)
	// compare gives the default order.
	compare func(a, b Row) int
}

func newHubList[Row any](method peer.Method[peer.Share, []Row], local func(*manage.Operator, string) ([]Row, error), compare func(a, b Row) int) hubList[Row] {
	share := func(o *manage.Operator, _ peer.Share) ([]Row, error) { return local(o, "") }
	return hubList[Row]{manage.FanOut[[]Row]{Method: method, Local: share}, local, compare}
}

// read returns the rows of the path's virtual host, on its serving node, or else those of the whole hub.
func (l hubList[Row]) read(c *call) (rows []Row, err error) {
	if c.param("vhost") != "" {
		rows, err = l.local(c.operator, c.param("vhost"))
	} else {
		var parts [][]Row
		parts, err = l.Gather(c.context(), c.operator)
		rows = slices.Concat(parts...)
	}
	slices.SortStableFunc(rows, l.compare)
	return rows, err
}

// lister returns the handler that answers with all of the rows.
func (l hubList[Row]) lister(nameOf func(Row) string) handler {
	return onServingNode(func(c *call) error {
		rows, err := l.read(c)
		if err != nil {
			return err
		}
		return writeList(c, rows, nameOf)
	})
}

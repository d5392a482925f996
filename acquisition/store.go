package acquisition

import (
	"context"
	"errors"
)

type store struct{ requests chan *request }

func openStore(context.Context, *loop, context.CancelCauseFunc) (*store, map[string]string, error) {
	return nil, nil, errors.ErrUnsupported
}
func (s *store) commit(context.Context, []entry, func([]entry)) error { return errors.ErrUnsupported }
func (s *store) backlog() int                                         { return 0 }
func (s *store) figures() []Figures                                   { return nil }
func (s *store) close()                                               {}

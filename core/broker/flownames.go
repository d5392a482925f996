package broker

import "maps"

// flowNames has the name of each flow that is not called by its ID.
var flowNames = flowKeys("\x00flow names")

// NameFlows says what the flows are called now, by their IDs, so that the dead letter of one
// that has been renamed since finds its steps.
func (s *Session) NameFlows(names map[string]string) error {
	h := s.enter()
	defer s.leave()
	if err := s.readKeys(); err != nil {
		return err
	}
	known := maps.Collect(h.journal.All(flowNames.Name))
	for id := range known {
		if name := names[id]; name == "" || name == id {
			flowNames.Unset(h.journal, id)
		}
	}
	for id, name := range names {
		if name != id && name != known[id] {
			flowNames.Set(h.journal, id, name)
		}
	}
	return nil
}

package route

import "slices"

// Most sets hold one item, and are not worth a map.
const indexAbove = 16

// A set is a slice with removal in constant time.
type set[T comparable] struct {
	items []T
	index map[T]int
}

func (s *set[T]) empty() bool { return len(s.items) == 0 }

func (s *set[T]) add(item T) {
	s.items = append(s.items, item)
	if s.index != nil {
		s.index[item] = len(s.items) - 1
	} else if len(s.items) > indexAbove {
		s.index = make(map[T]int, len(s.items))
		for i, each := range s.items {
			s.index[each] = i
		}
	}
}

// remove drops an item that is in the set, and moves the last one to its place.
func (s *set[T]) remove(item T) {
	last := len(s.items) - 1
	if last == 0 {
		*s = set[T]{}
		return
	}
	at, indexed := s.index[item]
	if indexed {
		s.index[s.items[last]] = at
		delete(s.index, item)
	} else {
		at = slices.Index(s.items, item)
	}
	s.items[at] = s.items[last]
	s.items = slices.Delete(s.items, last, last+1)
}

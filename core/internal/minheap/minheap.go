// Package minheap is a binary heap on a plain slice. Unlike container/heap it
// does not allocate for each item, which matters on the delivery path. It is not API.
package minheap

// An Item is ordered by its Rank, lowest first.
type Item interface{ Rank() uint64 }

// A Heap has its lowest item at index 0. A sorted slice is a valid Heap.
type Heap[T Item] []T

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	*h = append(*h, item)
	items := *h
	for i := len(items) - 1; i > 0; {
		parent := (i - 1) / 2
		if items[parent].Rank() <= items[i].Rank() {
			return
		}
		items[parent], items[i], i = items[i], items[parent], parent
	}
}

// Pop removes and returns the lowest item.
func (h *Heap[T]) Pop() T {
	items := *h
	lowest, last := items[0], len(items)-1
	items[0], items = items[last], items[:last]
	for i := 0; 2*i+1 < last; {
		child := 2*i + 1
		if child+1 < last && items[child+1].Rank() < items[child].Rank() {
			child++
		}
		if items[i].Rank() <= items[child].Rank() {
			break
		}
		items[i], items[child], i = items[child], items[i], child
	}
	*h = items
	return lowest
}

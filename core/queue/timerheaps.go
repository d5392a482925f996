package queue

import "container/heap"

// A nearHeap has the earliest timer first. add and dropFirst stand in for heap.Push and heap.Pop, which would allocate for each.
type nearHeap []timer

func (h *nearHeap) Len() int           { return len(*h) }
func (h *nearHeap) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }
func (h *nearHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *nearHeap) Push(t any)         { *h = append(*h, t.(timer)) }

func (h *nearHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *nearHeap) add(t timer) {
	*h = append(*h, t)
	heap.Fix(h, len(*h)-1)
}

func (h *nearHeap) dropFirst() {
	heap.Pop(h)
	if len(*h) == 0 {
		*h = nil
	}
}

// A chunkHeap has the chunk with the earliest timer first.
type chunkHeap []*chunk

func (h *chunkHeap) Len() int           { return len(*h) }
func (h *chunkHeap) Less(i, j int) bool { return (*h)[i].timer().before((*h)[j].timer()) }

func (h *chunkHeap) Swap(i, j int) {
	chunks := *h
	chunks[i], chunks[j] = chunks[j], chunks[i]
	chunks[i].timerPlace, chunks[j].timerPlace = i+1, j+1
}

func (h *chunkHeap) Push(added any) {
	c := added.(*chunk)
	*h = append(*h, c)
	c.timerPlace = len(*h)
}

func (h *chunkHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h, c.timerPlace = nil, (*h)[:last], 0
	return c
}

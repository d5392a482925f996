package file

import (
	"os"
	"sync"
)

// A closer closes deleted files in the background. The last close frees a file's
// blocks, which takes longer than all else that is done to a small file.
type closer struct {
	waiting []*os.File
	running sync.WaitGroup
}

// closeBatch files are handed over together, and twice as many are open at most.
const closeBatch = 32

func (c *closer) add(file *os.File) {
	c.waiting = append(c.waiting, file)
	if len(c.waiting) == closeBatch {
		c.start()
	}
}

func (c *closer) start() {
	c.running.Wait()
	files := c.waiting
	c.waiting = nil
	c.running.Go(func() {
		for _, file := range files {
			_ = file.Close()
		}
	})
}

func (c *closer) stop() {
	c.start()
	c.running.Wait()
}

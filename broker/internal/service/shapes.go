package service

import (
	"sync"

	"github.com/varve-io/varve/internal/names"
)

// maxShapes bounds the topics whose shapes are remembered. Past it, any one is forgotten.
const maxShapes = 100_000

type shapeCache struct {
	mu     sync.Mutex
	shapes map[names.Topic]Shape
}

func (c *shapeCache) get(name names.Topic) Shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shapes[name]
}

func (c *shapeCache) put(name names.Topic, shape Shape) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shapes == nil {
		c.shapes = map[names.Topic]Shape{}
	}
	for other := range c.shapes {
		if len(c.shapes) < maxShapes {
			break
		}
		delete(c.shapes, other)
	}
	c.shapes[name] = shape
}

package loop

// stackBytes makes the runtime give a goroutine 8 KiB, which the paths of a message fit in.
const stackBytes = 5 << 10

// GrowStack is for the start of a short-lived goroutine on a hot path. The runtime copies a stack each
// time that it doubles, at a cost for every frame on it, so once and early is cheapest.
//
//go:noinline
func GrowStack() { reserve(false) }

//go:noinline
func reserve(touch bool) {
	if touch {
		var frame [stackBytes]byte
		keep(&frame)
	}
}

//go:noinline
func keep(*[stackBytes]byte) {}

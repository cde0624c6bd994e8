package upstream

import (
	"context"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"sync"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/protocol/sse"
)

// A message of more than sse.Large bytes is read into a pooled buffer, since allocating one each time would cost more than
// passing the message on. The sizes double from memory.Small, and the largest buffer holds all of readAhead.
const (
	largestBuffer = readAhead + 65<<10
	bufferClasses = 6
)

var buffers [bufferClasses]sync.Pool

func classOf(size int) int { return min(bits.Len(uint((size-1)/memory.Small)), bufferClasses-1) }

func bufferSize(class int) int {
	if class == bufferClasses-1 {
		return largestBuffer
	}
	return memory.Small << class
}

// messageBuffer is the memory in which one response reads its large messages. It counts against the budget in ctx.
type messageBuffer struct {
	ctx    context.Context
	onWait func() (resume func())
	// pooled is nil unless a large message is being read.
	pooled *[]byte
	// eventCost is the memory that has been taken for the latest event.
	eventCost int
}

// grow moves data into a pooled buffer of at least size bytes, and keeps the buffer until release is called.
func (b *messageBuffer) grow(data []byte, size int) ([]byte, error) {
	class := classOf(size)
	if err := b.takeMemory(memory.CostOfOneCopy(bufferSize(class))); err != nil {
		return nil, err
	}
	buffer, pooled := buffers[class].Get().(*[]byte)
	if !pooled {
		buffer = new(make([]byte, 0, bufferSize(class)))
	}
	data = append((*buffer)[:0], data...)
	b.release()
	b.pooled = buffer
	return data, nil
}

func (b *messageBuffer) release() {
	if b.pooled != nil {
		memory.Of(b.ctx).Give(memory.CostOfOneCopy(cap(*b.pooled)))
		buffers[classOf(cap(*b.pooled))].Put(b.pooled)
		b.pooled = nil
	}
}

var errNoMemory = &Error{Fault: NoMemory, Description: "sent a large message for which this gateway instance had no memory to spare (BREAKWATER_MAX_BUFFERED)"}

// takeMemory takes bytes from the request's memory budget. The request keeps them until it ends, unless they are given back.
func (b *messageBuffer) takeMemory(size int) error {
	if size == 0 {
		return nil
	}
	if b.onWait != nil {
		defer b.onWait()()
	}
	if memory.Of(b.ctx).Take(b.ctx, size) == nil {
		return nil
	}
	if b.ctx.Err() != nil {
		if interrupted := Interrupted(b.ctx, true); interrupted.CausedByGateway() {
			return interrupted
		}
	}
	return errNoMemory // even if the time is up, the upstream is not to blame
}

// releaseEvent gives back the memory of the last event, unless that event was the answer.
func (b *messageBuffer) releaseEvent() {
	memory.Of(b.ctx).Give(b.eventCost)
	b.eventCost = 0
}

// detach moves an event out of the pooled buffer, with all of its Rest, into memory that the caller may keep. It returns how many bytes it has taken from the budget.
func (b *messageBuffer) detach(event *sse.Event, limit int) (cost int, err error) {
	size := len(event.Data) + int(min(event.RestSize, int64(limit)))
	if size > limit {
		return 0, tooLarge(limit)
	}
	cost = memory.Cost(size)
	if err := b.takeMemory(cost); err != nil {
		return 0, err
	}
	whole := append(make([]byte, 0, size), event.Data...)[:size]
	if event.RestSize > 0 {
		_, err = io.ReadFull(event.Rest, whole[len(event.Data):])
	}
	event.Data = whole
	b.release()
	if event.Rest != nil && event.RestSize == 0 {
		var more int
		more, err = b.readToEnd(event, limit)
		cost += more
	}
	event.Rest, event.RestSize = nil, 0
	return cost, err
}

// readToEnd appends the rest of an event whose size is not known. It reads in blocks, since a growing buffer would leave as much garbage again.
func (b *messageBuffer) readToEnd(event *sse.Event, limit int) (cost int, err error) {
	blocks, size := [][]byte{event.Data}, len(event.Data)
	for blockSize := 512; err == nil; blockSize = min(8*blockSize, 1<<20) {
		if err := b.takeMemory(memory.Copies * blockSize); err != nil {
			return cost, err
		}
		cost += memory.Copies * blockSize
		var block []byte
		block, err = fill(make([]byte, 0, blockSize), event.Rest)
		if len(block) > 0 {
			blocks, size = append(blocks, block), size+len(block)
		}
		if size > limit {
			return cost, tooLarge(limit)
		}
	}
	if err != io.EOF { //nolint:errorlint // an *Error that wraps io.EOF is a broken connection
		return cost, err
	}
	if len(blocks) > 1 {
		event.Data = slices.Concat(blocks...)
	}
	return cost, nil
}

// fill reads into the spare capacity of buf until that is used up, or src fails or ends.
func fill(buf []byte, src io.Reader) (_ []byte, err error) {
	for len(buf) < cap(buf) && err == nil {
		var n int
		n, err = src.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
	}
	return buf, err
}

func tooLarge(limit int) error {
	return &Error{Fault: MessageTooLarge, Description: fmt.Sprintf("sent a message larger than %d MiB, which the gateway would have to hold whole", limit>>20)}
}

package render

// What one run of a template may cost. These are counted, not timed, so that a
// template which works on one host works on every host.
const (
	maxOutput = 16 << 20 // bytes written
	maxMemory = 32 << 20 // bytes in the output, the variables and the running action together
	maxSteps  = 4_000_000
	maxDepth  = 200 // blocks, brackets and template calls inside each other
)

// Prices, chosen so that a step takes about the same time whatever it is spent on.
const (
	stepsPerCall   = 6   // of a function
	stepsPerMember = 12  // of a folder that is sorted
	copiedPerStep  = 256 // bytes that are copied, compared or hashed
	scannedPerStep = 16  // bytes that are handled one at a time
	bytesPerSlot   = 128 // for a variable, besides its text
)

const (
	errTooLarge  safeError = "the output is larger than 16 MiB"
	errTooMuch   safeError = "the template needs more than 32 MiB of memory; look for text that grows in a loop"
	errTooLong   safeError = "the template takes more than 4 million steps; look for a loop that runs too often"
	errTooDeep   safeError = "blocks, brackets or template calls are nested more than 200 deep"
	errNotFolder safeError = `range needs a folder, as in range secrets "app/*"`
)

// budget is what one run has used.
type budget struct {
	steps   int
	written int // bytes of output
	kept    int // bytes in the slots of all frames
	made    int // bytes that functions returned in the running action
	frames  []frame
}

// frame is one call of a template.
type frame struct {
	depth int
	// slots has the size of the last value that each declaration, assignment,
	// with and template call stored. Their earlier values are garbage.
	slots map[int]int
}

func newBudget() budget { return budget{frames: []frame{{}}} }

func (b *budget) spend(steps int) error {
	b.steps += steps
	if b.steps > maxSteps {
		return errTooLong
	}
	return nil
}

// fits returns an error if size more bytes would exceed the budget. Call it before allocating them.
func (b *budget) fits(size int) error {
	if size > maxMemory-b.written-b.kept-b.made {
		return errTooMuch
	}
	return nil
}

// afford pays for a call that takes steps, and needs size bytes while it runs.
func (b *budget) afford(steps, size int) error {
	if err := b.fits(size); err != nil {
		return err
	}
	return b.spend(steps)
}

// result counts text until its action ends.
func (b *budget) result(text string) string {
	b.made += len(text)
	return text
}

func (b *budget) endAction() { b.made = 0 }

func (b *budget) store(slot, size int) {
	top := &b.frames[len(b.frames)-1]
	if top.slots == nil {
		top.slots = map[int]int{}
	}
	size += bytesPerSlot
	b.kept += size - top.slots[slot]
	top.slots[slot] = size
}

// push starts a template call that stands depth levels down in its own template.
func (b *budget) push(depth int) error {
	depth += b.frames[len(b.frames)-1].depth
	if depth > maxDepth {
		return errTooDeep
	}
	b.frames = append(b.frames, frame{depth: depth})
	return nil
}

func (b *budget) pop() {
	last := len(b.frames) - 1
	for _, size := range b.frames[last].slots {
		b.kept -= size
	}
	b.frames = b.frames[:last]
}

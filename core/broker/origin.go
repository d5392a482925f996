package broker

// An origin says where a message that is on its way into queues comes from.
type origin uint8

const (
	fromClient origin = iota
	fromTransaction
	fromFlow
	fromImport
	fromMove // or a copy
	fromReplay
	fromDeadLetter
	fromDeadLetterExchange
	fromDelay    // a delayed exchange, when the delay has ended
	fromSchedule // a delivery of a repeating message
	fromSeries   // the repeating message itself, to wait for its next time
	fromHub      // a notice, or the reply to a request
)

// originRules say which rules hold for the messages of one origin. Encryption holds for all.
type originRules struct {
	// sent messages are new: the hub checks the sender's right to the destination, and stamps them.
	sent  bool
	dedup bool
	// senderSteps are the user's or the flow's, and steps those of each topic and queue that the
	// message reaches. A chain that a message has passed does not run on it again.
	senderSteps, steps bool
	stopped            stopRule
	// pause refuses the message. Without it, one that meets a paused insertion is stored, and waits.
	pause   bool
	limits  limitRule
	history bool
}

// A move and a replay have their rights, pauses and room checked for all their messages at once,
// before they start. A dead-letter exchange needs the write right of whoever declared it.
var rulesByOrigin = [...]originRules{
	fromClient:             {sent: true, dedup: true, senderSteps: true, steps: true, stopped: tellSender, pause: true, limits: refuseMessage, history: true},
	fromTransaction:        {sent: true, dedup: true, senderSteps: true, steps: true, stopped: tellSender, pause: true, limits: refuseMessage, history: true},
	fromFlow:               {sent: true, dedup: true, senderSteps: true, steps: true, stopped: makeDeadLetter, pause: true, limits: refuseMessage, history: true},
	fromImport:             {sent: true, steps: true, stopped: tellSender, pause: true, limits: refuseMessage, history: true},
	fromMove:               {steps: true, stopped: tellSender, limits: refuseMessage, history: true},
	fromReplay:             {senderSteps: true, steps: true, stopped: leaveInPlace, limits: refuseMessage, history: true},
	fromDeadLetter:         {steps: true, stopped: keepAsItIs, limits: ignoreLimits, history: true},
	fromDeadLetterExchange: {steps: true, stopped: makeDeadLetter, limits: skipFullQueues, history: true},
	fromDelay:              {steps: true, stopped: makeDeadLetter, limits: skipFullQueues, history: true},
	fromSchedule:           {limits: skipFullQueues},
	fromSeries:             {limits: ignoreLimits},
	fromHub:                {limits: refuseMessage, history: true},
}

func (o origin) rules() *originRules { return &rulesByOrigin[o] }

// A stopRule says what becomes of a message that a step stops.
type stopRule uint8

const (
	tellSender     stopRule = iota // refuse it, unless the step asks for a dead letter
	leaveInPlace                   // refuse it in any case
	makeDeadLetter                 // nobody can be told
	keepAsItIs                     // it is a dead letter already, and goes to the default queue for those
)

// A limitRule says what a full queue that refuses messages does with one.
type limitRule uint8

const (
	refuseMessage  limitRule = iota // see checkRoom
	skipFullQueues                  // the other queues get it; see admission.notPlaced
	ignoreLimits                    // and the queue's time to live as well
)

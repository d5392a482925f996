package policy

import "github.com/sluicemq/sluice/core/pipeline"

// Reason is why a message became a dead letter, or was dropped. The numbers are stored.
type Reason uint8

func (r Reason) String() string { return reasonNames[r] }

// The reasons. String gives the dead_reason of each.
const (
	Expired Reason = iota + 1
	Undeliverable
	Rejected
	Overflow
	NotWritable
	DestinationDeleted
	Deleted
	Failed
	// These only ever drop a message.
	Unroutable
	Duplicate
	Filtered

	// Reasons is one more than the last.
	Reasons
)

var reasonNames = [Reasons]string{
	Expired: "expired", Undeliverable: "undeliverable", Rejected: "rejected", Overflow: "full", NotWritable: "not_writable",
	DestinationDeleted: "destination_deleted", Deleted: "deleted", Failed: "error",
	Unroutable: "unroutable", Duplicate: "duplicate", Filtered: "filtered",
}

// ReasonFor returns that of a message which a step has rejected, or on which it has failed.
func ReasonFor(stopped *pipeline.Stop) Reason {
	if stopped.Rejected {
		return Rejected
	}
	return Failed
}

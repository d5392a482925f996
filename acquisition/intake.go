package acquisition

// An Intake is a source's door into the hub.
type Intake struct{}

package selector

// The limits of a selector's text.
const (
	maxLength = 64 << 10
	maxDepth  = 100
	maxCostly = 64
)

// The limits of any XML body.
const (
	maxXMLDepth = 100
	maxNodes    = 1_000_000
	maxDoctype  = 64 << 10
)

// A budget bounds what one message can cost a selector.
type budget struct {
	body int // in bytes
	// steps allows XPath a few passes over the largest document. A short expression
	// can ask for a pass for each node, and another within that.
	steps int
}

var (
	quickBudget    = budget{body: 4 << 10, steps: 10_000}
	ordinaryBudget = budget{body: 1 << 20, steps: 2_000_000}
	largeBudget    = budget{body: 16 << 20, steps: 32_000_000}
)

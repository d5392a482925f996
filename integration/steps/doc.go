// Package steps tests steps through the built binary, with the programs and
// libraries that they work with. It is not API.
package steps

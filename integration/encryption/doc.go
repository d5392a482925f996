// Package encryption plants a marker in encrypted messages, and looks for it wherever the
// built binary keeps or shows anything. It is not API.
package encryption

// Package compatibility opens, with the built binary, the data folders and backups
// that releases have written. It is not API.
package compatibility

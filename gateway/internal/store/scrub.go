package store

// Damage implements journal.Scrubbed.
func (l hostLog) Damage() error {
	if err := l.Log.Damage(); err != nil {
		return l.host.explain("check", err)
	}
	return nil
}

package gateway

import (
	"log/slog"
	"os"
)

type logSettings struct {
	Level  slog.Level `yaml:"level" enum:"debug,info,warn,error" default:"info" doc:"The least that is worth a line."`
	Format string     `yaml:"format" enum:"text,json" default:"text" doc:"Lines of key=value pairs, or of JSON. A change needs a restart."`
}

// standardLog writes to standard error, at a level that a reload can change.
func standardLog(s logSettings, level *slog.LevelVar) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if s.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

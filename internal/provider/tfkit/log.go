package tfkit

import (
	"log"
	"log/slog"
	"strings"
)

// LogHandler writes to Terraform's log, which takes a line's level from hclog's JSON and calls any other line debug.
func LogHandler(level slog.Level) slog.Handler {
	return slog.NewJSONHandler(log.Writer(), &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.TimeKey:
			return slog.Attr{}
		case slog.LevelKey:
			return slog.String("@level", strings.ToLower(a.Value.String()))
		case slog.MessageKey:
			a.Key = "@message"
		}
		return a
	}})
}

// Package clash marks an error as one of settings that rule each other out, which no retry mends.
package clash

import (
	"errors"
	"fmt"
)

type marked struct{ error }

// Errorf is fmt.Errorf for such settings.
func Errorf(format string, args ...any) error { return marked{fmt.Errorf(format, args...)} }

// Is reports whether an error came from Errorf.
func Is(err error) bool {
	_, is := errors.AsType[marked](err)
	return is
}

package interactive

import (
	"os"

	"golang.org/x/sys/unix"
)

// eraseWholeCharacters makes backspace erase all the bytes of a character in UTF-8. A terminal works without that.
func eraseWholeCharacters(slave *os.File) {
	modes, err := unix.IoctlGetTermios(int(slave.Fd()), unix.TCGETS)
	if err != nil {
		return
	}
	modes.Iflag |= unix.IUTF8
	_ = unix.IoctlSetTermios(int(slave.Fd()), unix.TCSETS, modes)
}

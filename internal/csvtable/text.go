package csvtable

import (
	"bytes"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/nn/nn/internal/cpu/pool"
	"github.com/nn/nn/internal/fail"
)

// MaxBytes is the longest text that Read takes.
const MaxBytes = 1 << 30

// readText returns UTF-8 without NULs, in which every line ends with "\n" and the last is not blank.
func readText(r io.Reader, size int64, encoding string) []byte {
	text := readAll(r, size)
	// The library reads 1024 bytes and obeys HTML tags, so it gets those from the first accent on, without tags.
	start := slices.IndexFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
	sample := bytes.ReplaceAll(text[max(start, 0):min(start+1024, len(text))], []byte("<"), []byte(" "))
	found, name, certain := charset.DetermineEncoding(append(sample, '\n'), "text/csv; charset="+encoding)
	if encoding != "" && !certain {
		fail.With("the encoding %q is unknown; want a name such as windows-1251 or shift_jis", encoding)
	}
	if name != "utf-8" && (certain || start >= 0) {
		text = readAll(found.NewDecoder().Reader(bytes.NewReader(text)), int64(len(text)+len(text)/8))
	}
	text = unifyLineEnds(bytes.TrimPrefix(text, []byte("\ufeff")))
	bad := bytes.IndexByte(text, 0)
	if bad < 0 && !utf8.Valid(text) {
		bad = bytes.IndexRune(text, utf8.RuneError)
	}
	if bad >= 0 {
		fail.With("row %d has the byte %#02x, which is not text; save the file as CSV UTF-8, or use data.Encoding",
			1+bytes.Count(text[:bad], []byte("\n")), text[bad])
	}
	return append(bytes.TrimRight(text, " \n"), '\n')
}

// readAll is io.ReadAll within the memory that is left. It leaves room for one more byte.
func readAll(r io.Reader, expected int64) []byte {
	var text []byte
	for size := max(expected+1, 512); ; size = min(2*size, MaxBytes+1) {
		if max(expected, int64(len(text))) > MaxBytes {
			fail.With("the text has %d bytes or more, which is past the limit of %d", max(expected, int64(len(text))), MaxBytes)
		}
		fail.Check(pool.CheckRoom(int(size), 1))
		text = append(make([]byte, 0, size), text...)
		for len(text) < cap(text) {
			n, err := r.Read(text[len(text):cap(text)])
			text = text[:len(text)+n]
			if err == io.EOF && len(text) < cap(text) {
				return text
			} else if err != io.EOF {
				fail.Check(err)
			}
		}
	}
}

// unifyLineEnds works in place. "\r\r\n" is one line end, as Python writes it on Windows.
func unifyLineEnds(text []byte) []byte {
	done := text[:0]
	for {
		line, rest, found := bytes.Cut(text, []byte("\r"))
		if !found && len(done) == 0 {
			return text
		}
		done = append(done, line...)
		if !found {
			return done
		}
		text = rest
		if !bytes.HasPrefix(text, []byte("\n")) && !bytes.HasPrefix(text, []byte("\r\n")) {
			done = append(done, '\n')
		}
	}
}

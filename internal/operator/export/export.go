// Package export writes records for other programs, as CSV or as JSON Lines.
package export

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// Format is a way to write records.
type Format string

// The formats.
const (
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
)

// ContentType returns the format's media type.
func (f Format) ContentType() string {
	if f == CSV {
		return "text/csv; charset=utf-8"
	}
	return "application/jsonl"
}

// Writer writes structs. Their JSON fields are the columns of CSV.
type Writer[T any] struct {
	Out    io.Writer
	Format Format

	hasHeading bool
}

// Write adds records. The first call writes the heading of CSV, even without a record.
func (w *Writer[T]) Write(records []T) error {
	if w.Format == CSV {
		return w.writeCSV(records)
	}
	lines := json.NewEncoder(w.Out)
	for _, record := range records {
		if err := lines.Encode(record); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer[T]) writeCSV(records []T) error {
	var columns []string
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		columns = append(columns, name)
	}
	var rows [][]string
	if !w.hasHeading {
		rows, w.hasHeading = append(rows, columns), true
	}
	for _, record := range records {
		encoded, err := json.Marshal(record)
		if err != nil {
			return err
		}
		var row []string
		for _, value := range gjson.GetManyBytes(encoded, columns...) {
			row = append(row, cell(value))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w.Out).WriteAll(rows)
}

// formulaStarts are the characters with which a spreadsheet takes a cell for a formula, in normal and full width.
const formulaStarts = "=+-@＝＋－＠"

// cell returns a value as CSV text that a spreadsheet does not run as a formula, and that has no control sequence for a terminal.
func cell(value gjson.Result) string {
	if value.Type != gjson.String {
		return value.Raw
	}
	text := strings.Map(func(c rune) rune {
		if unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c) {
			return ' '
		}
		return c
	}, value.Str)
	if strings.IndexAny(strings.TrimSpace(text), formulaStarts) == 0 {
		return "'" + text
	}
	return text
}

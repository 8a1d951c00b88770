// Package usagecsv writes usage as a table for a spreadsheet.
package usagecsv

import (
	"encoding/csv"
	"io"
	"math"
	"strconv"

	"ringside/formats/csvcell"
	"ringside/spec"
)

// Write writes a header, and one record for each key.
func Write(w io.Writer, by spec.UsageBy, list spec.UsageList) error {
	records := [][]string{{string(by), "runs", "slot_hours", "lost_slot_hours", "lost_share"}}
	for _, u := range list.Usage {
		records = append(records, []string{
			csvcell.Text(u.Key), strconv.Itoa(u.Runs), decimal(u.SlotSeconds / 3600), decimal(u.LostSlotSeconds / 3600), decimal(u.LostShare()),
		})
	}
	return csv.NewWriter(w).WriteAll(records)
}

// decimal keeps six places, which for hours is under 4 ms.
func decimal(value float64) string {
	return strconv.FormatFloat(math.Round(value*1e6)/1e6, 'f', -1, 64)
}

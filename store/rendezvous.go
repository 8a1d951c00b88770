package store

import (
	"unicode"

	"gorm.io/gorm"
)

type rendezvousKey struct {
	AttemptID string `gorm:"primaryKey"`
	Name      string `gorm:"primaryKey"`
	Value     []byte
}

func (rendezvousKey) TableName() string { return "rendezvous" }

// PutKey sets a key of an attempt's rendezvous space.
func (tx *Tx) PutKey(attemptID, name string, value []byte) error {
	tx.Wake(RendezvousTopic(attemptID))
	return tx.upsert(&rendezvousKey{attemptID, oneLine(name), value})
}

func (r Reader) keys(attemptID, prefix string) *gorm.DB {
	prefix = oneLine(prefix)
	return r.db.Model(&rendezvousKey{}).Where("attempt_id = ? AND name >= ? AND name < ?", attemptID, prefix, prefix+string(unicode.MaxRune))
}

// CountKeys is the number of an attempt's keys that start with prefix.
func (r Reader) CountKeys(attemptID, prefix string) (int, error) {
	var count int64
	err := r.keys(attemptID, prefix).Count(&count).Error
	return int(count), err
}

// Keys reads an attempt's keys that start with prefix.
func (r Reader) Keys(attemptID, prefix string) (map[string][]byte, error) {
	rows, err := all[rendezvousKey](r.keys(attemptID, prefix))
	if err != nil {
		return nil, err
	}
	values := make(map[string][]byte, len(rows))
	for _, row := range rows {
		values[row.Name] = row.Value
	}
	return values, nil
}

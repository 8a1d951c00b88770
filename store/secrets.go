package store

import "fmt"

// Secret is one of a user's secrets, encrypted.
type Secret struct {
	UserName  string `gorm:"primaryKey"`
	Name      string `gorm:"primaryKey"`
	Sealed    []byte
	UpdatedAt Time `gorm:"autoUpdateTime:false"`
}

// Secrets lists a user's secrets by name.
func (r Reader) Secrets(user string) ([]Secret, error) {
	return all[Secret](r.db.Where("user_name = ?", user).Order("name"))
}

// SaveSecret stores a secret, in place of any of its name.
func (tx *Tx) SaveSecret(s *Secret) error {
	s.UpdatedAt = tx.Now
	return tx.upsert(s)
}

// DeleteSecret deletes one of a user's secrets.
func (tx *Tx) DeleteSecret(user, name string) error {
	deleted := tx.db.Where("user_name = ? AND name = ?", user, oneLine(name)).Delete(&Secret{})
	if deleted.Error != nil {
		return deleted.Error
	}
	if deleted.RowsAffected == 0 {
		return fmt.Errorf("secret %.100q %w", name, ErrNotFound)
	}
	return nil
}

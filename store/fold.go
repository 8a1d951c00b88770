package store

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"gorm.io/gorm/clause"
)

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// holdsText is the condition that an SQL expression has text in it, in any case.
//
// LOWER knows only ASCII in SQLite, and in PostgreSQL under the C locale. So each
// other letter of the text has its cases replaced by the folded one first.
func holdsText(expression, text string) clause.Expr {
	text = foldCase(text)
	var values []any
	seen := map[rune]bool{}
	for _, letter := range text {
		if letter < utf8.RuneSelf || seen[letter] {
			continue
		}
		seen[letter] = true
		for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
			expression = "REPLACE(" + expression + ", ?, ?)"
			values = append(values, string(other), string(letter))
		}
	}
	values = append(values, "%"+likeEscaper.Replace(text)+"%")
	return clause.Expr{SQL: "LOWER(" + expression + `) LIKE LOWER(?) ESCAPE '\'`, Vars: values}
}

// foldCase is like strings.ToLower, but also unites a letter's two lower cases, such as σ and ς.
func foldCase(text string) string { return strings.Map(foldLetter, text) }

// foldLetter leaves Turkish İ and ı alone, since LOWER cannot be relied on to make an ASCII i of them.
func foldLetter(letter rune) rune {
	if letter == 'İ' || letter == 'ı' {
		return letter
	}
	return unicode.ToLower(unicode.ToUpper(letter))
}

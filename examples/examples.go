// Package examples holds the example specs, which the dashboard offers as templates.
package examples

import "embed"

// Specs has every YAML file of this folder and of those in it.
//
//go:embed *.yaml */*.yaml
var Specs embed.FS

// Package examples holds the example specs, which the dashboard offers as templates.
package examples

import "embed"

// Specs holds every YAML file in this folder and its subfolders.
//
//go:embed *.yaml */*.yaml
var Specs embed.FS

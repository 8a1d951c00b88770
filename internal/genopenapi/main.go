// Genopenapi prints the API's OpenAPI document, from which the dashboard's types are generated.
package main

import (
	"fmt"
	"log"

	"ringside/api"
)

func main() {
	document, err := api.OpenAPI()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", document)
}

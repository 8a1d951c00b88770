package main

import (
	"flag"
	"log"
	"os"
	"regexp"
	"strings"
)

// refuseWideRegisters fails if an AVX2 loop needed more than 16 vector registers.
// Avo then hands out those of AVX-512, and the loop would run only where it is never chosen.
func refuseWideRegisters() {
	path := flag.Lookup("out").Value.String()
	text, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	wide := regexp.MustCompile(`\b([XY](1[6-9]|[23]\d)|Z\d+|K\d)\b|Requires:.*AVX512`)
	for _, function := range strings.Split(string(text), "// func ")[1:] {
		if name, _, _ := strings.Cut(function, "("); strings.HasSuffix(name, avx2.name) && wide.MatchString(function) {
			log.Fatalf("%s uses %s, which needs AVX-512", name, wide.FindString(function))
		}
	}
}

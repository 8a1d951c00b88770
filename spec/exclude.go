package spec

import "fmt"

// maxExcluded bounds the names in exclude, with its ranges written out.
const maxExcluded = 4096

// expandExclude replaces each entry of exclude by the names that it stands for, and checks them against hosts.
func (s *Spec) expandExclude(p *problems) {
	if len(s.Exclude) == 0 {
		return
	}
	hosts := make(map[string]bool, len(s.Hosts))
	for _, host := range s.Hosts {
		hosts[host] = true
	}
	var all []string
	for i, entry := range s.Exclude {
		field := fmt.Sprintf("exclude[%d]", i)
		names, err := ExpandHostlist(entry, maxExcluded-len(all))
		if err != nil {
			p.add(field, "%.80q %v", entry, explainLimit(err))
			return
		}
		for _, name := range names {
			if hosts[name] {
				p.add(field, "rules out %s, which hosts asks for; remove it from one of them", name)
			}
		}
		all = append(all, names...)
	}
	s.Exclude = all
}

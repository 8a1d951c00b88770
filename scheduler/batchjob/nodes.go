package batchjob

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"ringside/scheduler/placement"
	"ringside/spec"
)

// The labels that stand for Slurm's partitions, features and types of GPU. The first two may hold a list, with commas.
const (
	partitionLabel = "partition"
	featuresLabel  = "features"
	modelLabel     = "gpu_model"
)

// chooseNodes rules out the nodes that the options do. A partition, a feature or a type of GPU that no node has
// is refused if the cluster uses that label, and is otherwise only noted, so a job never waits for it.
func (p *planner) chooseNodes() {
	p.applyExclude()
	p.applyNodelist()
	if partitions := p.Text("partition"); partitions != "" {
		p.narrow("partition", partitionLabel, func(node spec.Node) bool {
			return slices.ContainsFunc(strings.Split(partitions, ","), func(name string) bool { return listed(node.Labels[partitionLabel], name) })
		})
	}
	if p.GPUType != "" {
		p.narrow(p.gpuOption(), modelLabel, func(node spec.Node) bool { return isModel(node.Labels[modelLabel], p.GPUType) })
	}
	if p.Constraint != nil {
		p.narrow("constraint", featuresLabel, func(node spec.Node) bool {
			return p.Constraint.MetBy(func(feature string) bool { return hasFeature(node, feature) })
		})
	}
}

func (p *planner) gpuOption() string {
	return p.given("gres", "gpus-per-node", "gpus-per-task", "gpus")
}

func (p *planner) applyExclude() {
	p.excluded = p.hostlist("exclude")
	p.nodes = slices.DeleteFunc(p.nodes, func(node spec.Node) bool { return slices.Contains(p.excluded, node.Name) })
}

// applyNodelist takes the listed nodes or, if the job asks for fewer, some of them.
func (p *planner) applyNodelist() {
	names := p.hostlist("nodelist")
	if len(names) == 0 {
		return
	}
	for _, name := range names {
		if slices.Contains(p.excluded, name) {
			p.failf("nodelist", "names %s, which --exclude rules out", name)
			return
		}
		if !slices.ContainsFunc(p.cluster, func(node spec.Node) bool { return node.Name == name }) {
			p.failf("nodelist", "names %s, which has never joined; see `ringside nodes`", name)
			return
		}
	}
	isListed := func(node spec.Node) bool { return slices.Contains(names, node.Name) }
	switch {
	case p.LeastNodes > len(names):
		p.failf("nodelist", "names %s, but --nodes asks for %d; name them all, or use --exclude", spec.Count(len(names), "node"), p.LeastNodes)
	case p.MostNodes > 0 && p.MostNodes < len(names), p.Tasks > 0 && p.Tasks < len(names):
		p.keep(isListed)
	default:
		p.hosts = slices.SortedFunc(slices.Values(names), placement.CompareNames) // as Slurm orders them
		p.nodes = slices.DeleteFunc(p.nodes, func(node spec.Node) bool { return !isListed(node) })
	}
}

// hostlist is the names in an option, with none twice.
func (p *planner) hostlist(option string) (names []string) {
	text := p.Text(option)
	if text == "" {
		return nil
	}
	all, err := spec.HostsIn(text)
	if err != nil {
		p.failf(option, "%.80q %v", text, err)
	}
	for _, name := range all {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// narrow keeps the nodes that match an option. It prefers a selector, which also holds for nodes that join later.
func (p *planner) narrow(option, label string, matches func(spec.Node) bool) {
	value := p.Text(option)
	known := labelValues(p.cluster, label)
	matching := filter(p.nodes, matches)
	switch anyMatches := slices.ContainsFunc(p.cluster, matches); {
	case !anyMatches && len(known) == 0:
		p.notef(option, "%.60q does not choose nodes here, since none has the label %s", value, label)
		return
	case !anyMatches:
		const mostNamed = 10
		p.failf(option, "%.60q matches no node; their %s labels are %q", value, label, known[:min(len(known), mostNamed)])
		return
	case len(matching) == 0 || len(matching) < len(p.hosts):
		p.failf(option, "%.60q rules out the nodes that the other options ask for", value)
		return
	}
	chosen := matching[0].Labels[label]
	selects := func(node spec.Node) bool { return node.Labels[label] == chosen }
	if chosen == "" || slices.ContainsFunc(p.nodes, func(node spec.Node) bool { return selects(node) != matches(node) }) {
		p.keep(matches)
		return
	}
	p.setText("selector."+label, chosen, option)
	p.nodes = matching
}

// keep excludes the other nodes by name.
func (p *planner) keep(matches func(spec.Node) bool) {
	for _, node := range p.nodes {
		if !matches(node) {
			p.excluded = append(p.excluded, node.Name)
		}
	}
	p.nodes = filter(p.nodes, matches)
}

func filter(nodes []spec.Node, matches func(spec.Node) bool) []spec.Node {
	var matching []spec.Node
	for _, node := range nodes {
		if matches(node) {
			matching = append(matching, node)
		}
	}
	return matching
}

func labelValues(nodes []spec.Node, label string) []string {
	values := map[string]bool{}
	for _, node := range nodes {
		if value := node.Labels[label]; value != "" {
			values[value] = true
		}
	}
	return slices.Sorted(maps.Keys(values))
}

func listed(list, name string) bool {
	return name != "" && slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool { return strings.TrimSpace(entry) == name })
}

// hasFeature takes a feature to be one of the node's features, a label as KEY=VALUE, the value of any label, or its type of GPU.
func hasFeature(node spec.Node, feature string) bool {
	for key, value := range node.Labels {
		if feature == value || feature == key+"="+value {
			return true
		}
	}
	return listed(node.Labels[featuresLabel], feature) || isModel(node.Labels[modelLabel], feature)
}

// isModel reports whether a type such as a100_80gb or rtx3090 names a model such as "NVIDIA A100-SXM4-80GB".
// Each of its words has to be one of the model's, or several of those in a row, so a10 is no A100.
func isModel(model, kind string) bool {
	has := map[string]bool{}
	parts := words(model)
	for from := range parts {
		for to := from + 1; to <= min(from+3, len(parts)); to++ {
			has[strings.Join(parts[from:to], "")] = true
		}
	}
	wanted := words(kind)
	return len(wanted) > 0 && !slices.ContainsFunc(wanted, func(word string) bool { return !has[word] })
}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

package config

import (
	"encoding/json"
	"slices"
	"strings"
)

// portable returns an upstream's keys with each variable and file read, for a gateway that has neither.
func (p *parser) portable(u Upstream, entries []entry) Definition {
	d := Definition{}
	for _, e := range entries {
		switch pem := map[string]string{"ca": u.CA, "client_cert": u.ClientCert, "client_key": u.ClientKey}[e.key]; {
		case e.key == "type", slices.Contains(processKeys, e.key):
		case pem != "":
			d[e.key] = encode(pem)
		default:
			d[e.key] = p.json(e.value)
		}
	}
	return d
}

func (p *parser) json(n *node) json.RawMessage {
	switch n.shape {
	case shapeScalar:
		text, _ := p.expand(n.text) // the upstream has that as its Problem
		return encode(strings.TrimSpace(text))
	case shapeMap:
		block := Definition{}
		for _, e := range n.entries {
			block[e.key] = p.json(e.value)
		}
		return encode(block)
	case shapeList:
		items := make([]string, len(n.items))
		for i, item := range n.items {
			if items[i] = "null"; item.shape == shapeScalar {
				items[i] = string(p.json(item))
			}
		}
		return json.RawMessage("[" + strings.Join(items, ",") + "]")
	default:
		return json.RawMessage("null")
	}
}

// Package fulltext ranks short documents against a query, with BM25F. A search can
// span several indexes, so that a change to one part of a collection rebuilds only that part.
package fulltext

import (
	"cmp"
	"container/heap"
	"iter"
	"math"
	"slices"
	"strings"
)

// Document is the searchable text of one item. The fields are in the order of their weight.
type Document struct {
	// Name has the item's names and titles.
	Name        string
	Description string
	// Details is text that says little about the item's purpose, such as its parameters.
	Details string
}

const (
	fieldCount = 3
	// saturation and lengthWeight are BM25's k1 and b, at their usual values.
	saturation, lengthWeight = 1.2, 0.75
	// maxFieldSize and maxQueryTerms bound the work for one document and for one query.
	maxFieldSize  = 8 << 10
	maxQueryTerms = 64
)

var fieldWeights = [fieldCount]float32{2, 1, 0.3}

type perField [fieldCount]float32

// posting says how often a term is in each field of one document.
type posting struct {
	document int32
	counts   [fieldCount]uint16
}

// Index holds the terms of some documents. It is not modified once it is made.
type Index struct {
	postings map[string][]posting
	// lengths has each document's number of terms, and totals their sums.
	lengths []perField
	totals  perField
}

// NewIndex returns the index of documents, which are then known by their positions.
func NewIndex(documents []Document) *Index {
	x, a := &Index{postings: map[string][]posting{}, lengths: make([]perField, len(documents))}, newAnalyzer()
	for i, d := range documents {
		for field, text := range [fieldCount]string{d.Name, d.Description, d.Details} {
			a.terms(text[:min(len(text), maxFieldSize)], func(term string) { x.add(term, int32(i), field) }) //nolint:gosec // far fewer documents fit in memory
		}
	}
	return x
}

func (x *Index) add(term string, document int32, field int) {
	list := x.postings[term]
	if len(list) == 0 || list[len(list)-1].document != document {
		list = append(list, posting{document: document})
		x.postings[term] = list
	}
	list[len(list)-1].counts[field]++
	x.lengths[document][field]++
	x.totals[field]++
}

// Hit is a document that has some of the query's terms.
type Hit struct {
	// Index is a position in the list of indexes, and Document one in that index.
	Index, Document int
	score           float32
}

// Search yields the hits, the best first. Equal ones come in the order of their positions.
// Hits are put in order only as they are taken, so a caller can skip those that it may not show.
func Search(indexes []*Index, query string) iter.Seq[Hit] {
	var terms []string
	newAnalyzer().terms(strings.ToValidUTF8(query[:min(len(query), maxFieldSize)], ""), func(term string) {
		if len(terms) < maxQueryTerms && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	})
	hits := score(indexes, terms)
	return func(yield func(Hit) bool) {
		heap.Init(&hits)
		for len(hits) > 0 {
			if !yield(hits[0]) {
				return
			}
			heap.Pop(&hits)
		}
	}
}

func score(indexes []*Index, terms []string) (hits ranking) {
	var documents, largest int
	var totals perField
	documentsWith := make([]int, len(terms))
	for _, x := range indexes {
		documents, largest = documents+len(x.lengths), max(largest, len(x.lengths))
		for field, total := range x.totals {
			totals[field] += total
		}
		for t, term := range terms {
			documentsWith[t] += len(x.postings[term])
		}
	}
	var perTerm perField // what each term of a field adds to the divisor of its counts
	for field, total := range totals {
		perTerm[field] = lengthWeight * float32(documents) / max(total, 1)
	}
	// A term's inverse document frequency is higher the rarer the term is.
	idf := make([]float32, len(terms))
	for t, n := range documentsWith {
		idf[t] = float32(math.Log(1 + (float64(documents-n)+0.5)/(float64(n)+0.5)))
	}
	scores := make([]float32, largest)
	for i, x := range indexes {
		for t, term := range terms {
			for _, p := range x.postings[term] {
				frequency := p.frequency(&x.lengths[p.document], &perTerm)
				scores[p.document] += idf[t] * frequency / (saturation + frequency)
			}
		}
		for document, score := range scores[:len(x.lengths)] {
			if score > 0 {
				hits = append(hits, Hit{i, document, score})
			}
		}
		clear(scores[:len(x.lengths)])
	}
	return hits
}

// frequency adds up a term's counts, each weighted by its field and divided by that field's relative length.
func (p posting) frequency(lengths, perTerm *perField) (sum float32) {
	for field, count := range p.counts {
		if count > 0 {
			sum += fieldWeights[field] * float32(count) / (1 - lengthWeight + perTerm[field]*lengths[field])
		}
	}
	return sum
}

// ranking implements heap.Interface, with the best hit first.
type ranking []Hit

func (r ranking) Len() int      { return len(r) }
func (r ranking) Swap(i, j int) { r[i], r[j] = r[j], r[i] }

func (r ranking) Less(i, j int) bool {
	if r[i].score != r[j].score {
		return r[i].score > r[j].score
	}
	return cmp.Or(r[i].Index-r[j].Index, r[i].Document-r[j].Document) < 0
}

func (*ranking) Push(any) { panic("fulltext: a ranking only shrinks") }

func (r *ranking) Pop() any {
	*r = (*r)[:len(*r)-1]
	return nil
}

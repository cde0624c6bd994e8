package fulltext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"list_pull-requests":        "list pull request",
		"getHTTPStatus GitHub URLs": "get http status gethttpstatus git hub github url",
		"Creating the invoices":     "creat invoic",
		"turn it off":               "turn off",
		"Café ＡＰＩ s3":               "cafe api 3 s3",
		"查询天气API":                   "查 询 查询 天 询天 气 天气 api",
		"メールを":                      "メー ール ルを",
		"Поиск всё":                 "поиск все",
		strings.Repeat("a", 41):     "",
	} {
		var terms []string
		newAnalyzer().terms(text, func(term string) { terms = append(terms, term) })
		require.Equal(t, want, strings.Join(terms, " "), text)
	}
}

var documents = []Document{
	{Name: "list_users", Description: "Lists the people who work in one office.", Details: "invoice"},
	{Name: "bill", Description: "Makes an invoice for the hours worked last month."},
	{Name: "createInvoice", Description: "Bills a customer for the goods that were delivered."},
	{Name: "weather", Description: "天气预报"},
	{Name: "mail", Description: "发邮件"},
}

func namesFor(query string, parts ...[]Document) (names []string) {
	var indexes []*Index
	for _, part := range parts {
		indexes = append(indexes, NewIndex(part))
	}
	for hit := range Search(indexes, query) {
		names = append(names, parts[hit.Index][hit.Document].Name)
	}
	return names
}

func TestRanking(t *testing.T) {
	for query, want := range map[string][]string{
		"invoices": {"createInvoice", "bill", "list_users"}, "明天北京的天气怎么样": {"weather"}, "邮件": {"mail"}, "the": nil, "": nil, "\xff": nil,
	} {
		require.Equal(t, want, namesFor(query, documents), query)
		require.Equal(t, want, namesFor(query, documents[:1], nil, documents[1:]), "however the documents are divided")
	}
}

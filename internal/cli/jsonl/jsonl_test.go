package jsonl

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	for _, content := range []Content{
		{},
		{Payload: []byte{}},
		{Payload: []byte("null")},
		{Payload: []byte("<a>\n\x1b\u009b\"\\"), Key: "é", OrderingKey: "o", Properties: map[string]string{"": "a", "b": ""}, EventTime: time.UnixMilli(1500).UTC()},
		{Payload: []byte("\xff\x00"), Key: "\xfe", OrderingKey: "\xfd"},
	} {
		line := (&Stored{Content: content, Topic: "t", ID: "1:2", BatchIndex: new(0), PublishTime: time.Now(), Decoded: []byte("{\n}")}).Append(nil)
		if got, err := Parse(line); err != nil || !reflect.DeepEqual(got, Outgoing{Content: content}) || strings.Count(string(line), "\n") != 1 {
			t.Errorf("%s reads as %+v, %v", line, got, err)
		}
	}
}

func TestLinesThatPeopleWrite(t *testing.T) {
	got, err := Parse([]byte(` {"payload": {"n": 12345678901234567890}, "key": 1.50, "properties": {"a": true, "b": null}, "delay": "1d", "ttl": null, "deliverAt": null} `))
	want := Outgoing{Content: Content{Payload: []byte(`{"n": 12345678901234567890}`), Key: "1.50", Properties: map[string]string{"a": "true"}}, Delay: 24 * time.Hour}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := Parse([]byte(`{"payload":"","eventTime":"1970-01-01 01:00:01.5+0100"}`)); err != nil || got.EventTime.UnixMilli() != 1500 {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := Parse([]byte(`{"payload":"\ud83d\ude00\\ud83d\ufffd"}`)); err != nil || string(got.Payload) != "\U0001f600\\ud83d\ufffd" {
		t.Errorf("got %+v, %v", got, err)
	}
	for line, cause := range map[string]string{
		`{`:                                         "not a whole JSON object",
		`{"payload":"a"}{"payload":"b"}`:            "not a whole JSON object",
		`[{"payload":"a"}]`:                         "not a JSON object",
		`{"payload":"caf` + "\xe9" + `"}`:           "not UTF-8",
		`{"payload":"\ud83d\ude00\ud83d"}`:          "payload has an escape",
		`{"payload":"a","properties":{"\udcff":1}}`: "half of a character",
		`{"key":"k"}`:                               "no payload",
		`{"payload":"a","vaule":null}`:              `unknown field "vaule"`,
		`{"payload":"a","payload":"b"}`:             `"payload" twice`,
		`{"payload":"a","payloadBase64":"YQ=="}`:    "both payload and payloadBase64",
		`{"payloadBase64":"?"}`:                     "payloadBase64: illegal base64",
		`{"payload":"a","delay":30}`:                `delay: "30" is not a duration`,
		`{"payload":"a","eventTime":1700000000}`:    "eventTime: ",
		`{"payload":"a","properties":{"a":[1]}}`:    `properties: "a": "[1]" is not text`,
		`{"payload":"a","deliverAt":"2030-01-01"}`:  "with its zone",
	} {
		if _, err := Parse([]byte(line)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s fails with %v; want %s", line, err, cause)
		}
	}
}

- vars: {question: "file://docs/first.txt"}
  assert: [{type: icontains, value: lima}]

- vars: {question: R7 Will you?}
  options: {disableDefaultAsserts: true}

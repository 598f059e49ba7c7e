module.exports = ({ vars, provider }) => `For ${provider.label}: ${vars.question}`;

const { size } = require("./size");

module.exports = async (output, { config }) => ({ pass: size(output) <= config.most, score: 0.5, reason: "By its size." });

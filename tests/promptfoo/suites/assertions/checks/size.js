exports.size = (output) => String(output).trim().length;

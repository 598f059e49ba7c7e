export function hasCity(output, context) { return JSON.stringify(output).includes(context.vars.city); }

// Loads and calls one function of the user's for scripts.py. With no arguments it only loads it.
// It returns a function that gives the outcome as JSON, once the engine has run all that was pending.
(job, values) => {
  const { modules, name, parameters, code } = JSON.parse(job);
  const quiet = () => {};
  globalThis.console = { log: quiet, info: quiet, warn: quiet, error: quiet, debug: quiet };

  const loaded = new Map();
  function load(path) {
    if (!loaded.has(path)) {
      const [, source, required] = modules.find((each) => each[0] === path);
      const module = { exports: {} };
      const require = (wanted) => {
        if (!(wanted in required)) throw new ReferenceError(`there is no module ${wanted}`);
        return load(required[wanted]);
      };
      loaded.set(path, module);
      new Function("module", "exports", "require", source)(module, module.exports, require);
    }
    return loaded.get(path).exports;
  }

  function exported() {
    const all = load(modules[0][0]);
    const found = name ? all[name] ?? all.default?.[name] : all.default ?? all;
    if (typeof found !== "function") throw new Error(`it exports no function${name && ` "${name}"`}`);
    return found;
  }

  function inline() {
    const bodies = code.includes("\n") ? [code] : [`return ${code}`];
    for (let at = code.length; !code.includes("\n") && at > 0; at--) {
      if (code[at - 1] === ";" && code.slice(at).trim()) bodies.push(`${code.slice(0, at)} return ${code.slice(at)}`);
    }
    if (/^\s*(const|let|var|if|return)\b/.test(code)) bodies.push(code);
    let first;
    for (const body of bodies) {
      try {
        return new Function(...parameters, body);
      } catch (error) {
        first ??= error;
      }
    }
    throw first;
  }

  let outcome = { wrong: "it waits for something that never comes" };
  const failed = (error) => {
    const isOfTheCode = error instanceof ReferenceError || error instanceof InternalError || error === null;
    outcome = { [isOfTheCode ? "wrong" : "threw"]: String(error) };
  };
  let run;
  try {
    run = modules.length > 0 ? exported() : inline();
  } catch (error) {
    outcome = { wrong: String(error) };
  }
  if (run && values === null) outcome = {};
  else if (run) {
    try {
      Promise.resolve(run(...JSON.parse(values))).then((value) => { outcome = { value }; }, failed);
    } catch (error) {
      failed(error);
    }
  }
  return () => JSON.stringify(outcome);
};

// CommonJS, since only `require` finds the linter's packages in the cache (NODE_PATH).
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [js.configs.recommended, { languageOptions: { globals: globals.nodeBuiltin } }];

import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

export default defineConfig([
  globalIgnores(["target"]),
  js.configs.recommended,
  { rules: { curly: "error", eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["crates/server/assets/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["bench/**/*.js", "interop/**/*.js"], languageOptions: { globals: globals.nodeBuiltin } },
]);

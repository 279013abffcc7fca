import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const WIDEST_LINE = 120;

export default defineConfig(
  { ignores: ["target", "bindings/js/dist"] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      "eqeqeq": "error",
      "max-len": ["error", { code: WIDEST_LINE }],
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      // Names from a model are text.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  // A `.js` file is part of a page, and Node runs an `.mjs` file.
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  // These hand functions to a browser.
  { files: ["tests/page/**", "bindings/js/tests/browser/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strict],
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      // As in onnxruntime-web, types such as `Tensor.Type` lie in their class's namespace.
      "@typescript-eslint/no-namespace": ["error", { allowDeclarations: true }],
    },
  },
);

import typescript from "typescript-eslint";

export default [{ ignores: ["site"] }, ...typescript.configs.recommended];

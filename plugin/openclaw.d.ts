// The gateway provides these modules; types.d.ts says what they hold.
declare module "openclaw/plugin-sdk/*";

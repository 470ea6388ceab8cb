export * from './paths.js';
export * from './versions.js';

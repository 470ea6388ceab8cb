export { postDigest } from './github.js';

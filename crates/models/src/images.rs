//! Which of a result's images a model can be sent. One that a provider refuses would fail every
//! later request of its task.

use base64::{Engine, engine::general_purpose::STANDARD};
use imagesize::ImageType;
use remuda_types::Image;

/// These are Anthropic's limits, which are the tightest.
const LARGEST_BYTES: usize = 5 << 20;
const LONGEST_SIDE_PIXELS: usize = 8000;
pub(crate) const MOST_IN_CONVERSATION: usize = 20;
pub(crate) const MOST_BYTES_IN_CONVERSATION: usize = 20 << 20;

/// `image` under the type that its bytes show, or why it cannot be sent.
pub fn checked_image(image: &Image) -> Result<Image, &'static str> {
    if image.data.len() > LARGEST_BYTES {
        return Err("it is larger than 5 MiB");
    }
    let bytes = STANDARD.decode(&*image.data).map_err(|_| "it is not in base 64")?;
    let media_type = match imagesize::image_type(&bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ => return Err("it is not a PNG, JPEG, GIF or WebP"),
    };
    let size = imagesize::blob_size(&bytes).map_err(|_| "it is damaged")?;
    if size.width.max(size.height) > LONGEST_SIDE_PIXELS {
        return Err("it has a side of more than 8,000 pixels");
    }
    Ok(Image { media_type: media_type.into(), data: image.data.clone() })
}

<!-- The tax office learns what the goods are worth, and not what they are. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes" encoding="UTF-8"/>
  <xsl:template match="/declaration">
    <request declaration="{@id}" total="{format-number(sum(item/@value), '0.00')}">
      <xsl:copy-of select="importer"/>
    </request>
  </xsl:template>
</xsl:stylesheet>
